package portmux

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/replog/replog/internal/errcode"
	"github.com/replog/replog/transport"
)

const (
	// tlsHello is how a TLS handshake begins.
	tlsHello = "\x16\x03"
	// lingerTime is how long a peer that is turned away is given to read why.
	lingerTime = time.Second
	// warningInterval keeps a peer that tries again and again from filling the log.
	warningInterval = 10 * time.Second
)

var errUnexpectedTLS = fmt.Errorf("%w: the peer speaks TLS and this node does not", transport.ErrHandshake)

// checkAccess keeps all services but Client for nodes, if the transport can tell who is one.
func checkAccess(peer net.Addr, s Service) error {
	secure, ok := peer.(*transport.SecureAddr)
	if !ok || secure.Node || s == Client {
		return nil
	}
	who := "a peer without a certificate"
	if secure.Certificate != nil {
		who = fmt.Sprintf("certificate %q", secure.Subject)
	}
	return fmt.Errorf("%w: %s may not replicate, vote or control: that takes a certificate with URI:%s from the nodes' CA",
		errcode.ErrNotAuthorized, who, transport.NodeURI)
}

// answerTLS sends what no TLS peer would, so that the dialler can tell what is wrong. It then reads
// on, since closing with bytes unread would reset the connection.
func answerTLS(conn net.Conn) {
	_ = conn.SetDeadline(time.Now().Add(lingerTime))
	_, _ = io.WriteString(conn, magic+" is not using TLS\n")
	_, _ = io.CopyN(io.Discard, conn, 64<<10)
}

// exposed reports whether a listener lets other machines in without asking who they are.
func exposed(addr net.Addr) bool {
	if _, secure := addr.(*transport.SecureAddr); secure || !strings.HasPrefix(addr.Network(), "tcp") {
		return false
	}
	ip, err := netip.ParseAddrPort(addr.String())
	return err != nil || !ip.Addr().IsLoopback()
}

// mayWarn is true at most once in a warningInterval.
func (m *Mux) mayWarn() bool {
	last, now := m.warned.Load(), time.Now()
	return (last == nil || now.Sub(*last) >= warningInterval) && m.warned.CompareAndSwap(last, &now)
}
