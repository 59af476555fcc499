package harness

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"time"
)

// relay listens on a loopback port until the test ends, and gives each connection to the next of some addresses
// that accepts it. carry moves the bytes of one direction, and returns when its source ends.
func relay(t T, port int, targets []string, carry func(to io.Writer, from io.Reader)) {
	t.Helper()
	listener, err := net.Listen("tcp", Loopback(port))
	Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go connect(client, targets, turn, carry)
		}
	}()
}

func connect(client net.Conn, targets []string, turn int, carry func(to io.Writer, from io.Reader)) {
	defer func() { _ = client.Close() }()
	for i := range targets {
		server, err := net.Dial("tcp", targets[(turn+i)%len(targets)])
		if err != nil {
			continue
		}
		go func() {
			carry(server, client)
			_ = server.Close()
		}()
		carry(client, server)
		return
	}
}

func carryAtOnce(to io.Writer, from io.Reader) { _, _ = io.Copy(to, from) }

// distance delays the bytes of a connection, and does not limit how many are on their way. It works below HTTP,
// so that a change also reaches the watches that are already open.
type distance struct {
	roundTrip atomic.Int64
}

// packetsInFlight is far more than an API server sends within a round trip.
const packetsInFlight = 1 << 14

type packet struct {
	due  time.Time
	data []byte
}

func (d *distance) carry(to io.Writer, from io.Reader) {
	inFlight := make(chan packet, packetsInFlight)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{due: time.Now().Add(time.Duration(d.roundTrip.Load()) / 2), data: bytes.Clone(buffer[:n])}
		}
	}()
	for next := range inFlight {
		time.Sleep(time.Until(next.due))
		// If the receiver has left, the other direction notices and closes both connections.
		_, _ = to.Write(next.data)
	}
}
