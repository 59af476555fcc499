package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// Ports come from below the range that the kernel hands to outgoing connections, so one stays free
// while its server restarts.
var lastPort = func() *atomic.Int32 {
	port := &atomic.Int32{}
	port.Store(10_000 + rand.Int32N(20_000))
	return port
}()

// FreePort returns a loopback port that nothing listens on.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := int(lastPort.Add(1))
		if listener, err := net.Listen("tcp", Loopback(port)); err == nil {
			Check(t, listener.Close())
			return port
		}
	}
	t.Fatalf("found no free port")
	return 0
}

// Loopback is the address of a local port.
func Loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
