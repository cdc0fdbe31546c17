//go:build !windows

package transport

import "syscall"

const (
	errnoRefused   = syscall.ECONNREFUSED
	errnoNoSource  = syscall.EADDRNOTAVAIL
	errnoNoNetwork = syscall.ENETUNREACH
	errnoNoFamily  = syscall.EAFNOSUPPORT
)
