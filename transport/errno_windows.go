package transport

import "syscall"

// Winsock has numbers of its own, which package syscall does not name.
const (
	errnoRefused   syscall.Errno = 10061 // WSAECONNREFUSED
	errnoNoSource  syscall.Errno = 10049 // WSAEADDRNOTAVAIL
	errnoNoNetwork syscall.Errno = 10051 // WSAENETUNREACH
	errnoNoFamily  syscall.Errno = 10047 // WSAEAFNOSUPPORT
)
