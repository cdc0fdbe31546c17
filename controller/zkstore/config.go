package zkstore

import (
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"

	"github.com/replog/replog/internal/errcode"
)

// Each step of a transaction carries the chroot, and each stored creation the user's name. These
// bounds leave room for the largest transaction.
const (
	maxChrootBytes   = 128
	maxUsernameBytes = 128
)

// Config configures a Store. Only Servers is required. Printing or logging it leaves out the password.
type Config struct {
	// Servers are the ensemble's addresses, each HOST:PORT. Names are resolved at every connection.
	Servers []string
	// Chroot is the path that the cluster's znodes go under, such as "/replog/orders", of at most
	// 128 bytes. It is made if missing. Default: ZooKeeper's root.
	Chroot string
	// Username and Password are for digest authentication. With them the store's znodes are closed to
	// every other user; without them they are open to all.
	Username, Password string
	// Logger defaults to discarding.
	Logger *slog.Logger
}

// ParseAddress reads an address of the form "HOST:PORT,HOST:PORT/chroot". The chroot is optional.
func ParseAddress(address string) (Config, error) {
	if err := refuseCredentials(address); err != nil {
		return Config{}, err
	}
	var cfg Config
	servers, chroot, _ := strings.Cut(strings.TrimSpace(address), "/")
	if chroot != "" {
		cfg.Chroot = "/" + chroot
	}
	for server := range strings.SplitSeq(servers, ",") {
		cfg.Servers = append(cfg.Servers, strings.TrimSpace(server))
	}
	if err := cfg.validate(); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

// String returns the address in the form that ParseAddress reads.
func (c Config) String() string { return strings.Join(c.Servers, ",") + c.Chroot }

// GoString is as String, so that %#v shows no password.
func (c Config) GoString() string { return c.String() }

// LogValue is as String, so that a structured log shows no password.
func (c Config) LogValue() slog.Value { return slog.StringValue(c.String()) }

func (c Config) validate() error {
	if err := refuseCredentials(c.String()); err != nil {
		return err
	}
	switch {
	case len(c.Servers) == 0:
		return fmt.Errorf("%w: no ZooKeeper server is named: give at least one HOST:PORT", errcode.ErrInvalidConfig)
	case (c.Username == "") != (c.Password == ""):
		return fmt.Errorf("%w: give both a ZooKeeper username and a password, or neither", errcode.ErrInvalidConfig)
	case strings.Contains(c.Username, ":") || len(c.Username) > maxUsernameBytes:
		return fmt.Errorf("%w: a ZooKeeper username must have no ':' and at most %d bytes", errcode.ErrInvalidConfig, maxUsernameBytes)
	}
	for _, server := range c.Servers {
		host, port, _ := net.SplitHostPort(server)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			return fmt.Errorf("%w: ZooKeeper server %q must be HOST:PORT, such as zk1:2181", errcode.ErrInvalidConfig, server)
		}
	}
	return checkChroot(c.Chroot)
}

// refuseCredentials comes before any check that quotes the address.
func refuseCredentials(address string) error {
	if strings.Contains(address, "@") {
		return fmt.Errorf("%w: a ZooKeeper address must have no '@': give the username and password apart from it", errcode.ErrInvalidConfig)
	}
	return nil
}

func checkChroot(chroot string) error {
	if chroot == "" || chroot == "/" {
		return nil
	}
	if len(chroot) > maxChrootBytes {
		return fmt.Errorf("%w: ZooKeeper chroot has %d bytes, the limit is %d", errcode.ErrInvalidConfig, len(chroot), maxChrootBytes)
	}
	rest, valid := strings.CutPrefix(chroot, "/")
	for name := range strings.SplitSeq(rest, "/") {
		unprintable := strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' })
		valid = valid && !unprintable && name != "" && name != "." && name != ".." && name != rootName
	}
	if !valid || strings.HasPrefix(chroot+"/", "/zookeeper/") {
		return fmt.Errorf("%w: ZooKeeper chroot %q must be a path like /replog/orders, in ASCII without spaces, outside /zookeeper and any %s",
			errcode.ErrInvalidConfig, chroot, rootName)
	}
	return nil
}
