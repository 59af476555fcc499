package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// callTimeout is the longest that the API server waits for any webhook.
const callTimeout = 30 * time.Second

func newListener(address string, handler http.Handler) *http.Server {
	return &http.Server{
		Addr: address, Handler: handler,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: callTimeout, WriteTimeout: 2 * callTimeout,
		// Longer than the API server's 90 s, so that it is the one to close an idle connection.
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
}

// serve runs the listeners until stop ends or one fails.
func (s *server) serve(stop context.Context, webhooks, health http.Handler) error {
	main := newListener(s.Address, s.drained(webhooks))
	main.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.certs.GetCertificate, DynamicRecordSizingDisabled: true}
	// The API server speaks only HTTP/1.1 to a Service.
	main.Protocols = &http.Protocols{}
	main.Protocols.SetHTTP1(true)
	listeners := []*http.Server{main, newListener(s.HealthAddress, health)}
	if s.PprofAddress != "" {
		listeners = append(listeners, newListener(s.PprofAddress, profiles()))
	}

	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() {
			if listener.TLSConfig != nil {
				failed <- listener.ListenAndServeTLS("", "")
			} else {
				failed <- listener.ListenAndServe()
			}
		}()
	}
	var err error
	select {
	case err = <-failed:
		err = fmt.Errorf("serving: %w", err)
	case <-stop.Done():
		slog.Info("stopping", "delay", s.ShutdownDelay.String())
		// Each answer now closes its connection, so callers move to another replica between two
		// requests. Closing an idle one could cut a request that is just being sent.
		s.draining.Store(true)
		time.Sleep(s.ShutdownDelay)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stop), callTimeout)
	defer cancel()
	for _, listener := range listeners {
		err = errors.Join(err, listener.Shutdown(ctx))
	}
	return err
}

// drained closes each connection after its answer, once the replica is stopping.
func (s *server) drained(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) health() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /readyz", s.serveReadiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{DisableCompression: true}))
	return mux
}

func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
