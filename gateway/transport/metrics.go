package transport

import (
	"cmp"
	"errors"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/session"
)

// metrics is what the HTTP interface counts, and the page of all that is counted.
type metrics struct {
	page                                          http.Handler
	callStreams, listeningStreams, channelStreams prometheus.Gauge
	replayed, lost                                prometheus.Counter
}

func newMetrics(registry *prometheus.Registry) metrics {
	auto := promauto.With(registry)
	streams := auto.NewGaugeVec(prometheus.GaugeOpts{Name: telemetry.Prefix + "streams", Help: "Event streams that are open to clients."}, []string{"kind"})
	resumptions := auto.NewCounterVec(prometheus.CounterOpts{
		Name: telemetry.Prefix + "resumptions_total", Help: "Streams that a client has tried to resume, by whether all that it had missed was still there.",
	}, []string{"result"})
	return metrics{
		page:        promhttp.HandlerFor(registry, promhttp.HandlerOpts{EnableOpenMetrics: true, CoalesceGather: true, ErrorHandling: promhttp.ContinueOnError}),
		callStreams: streams.WithLabelValues("call"), listeningStreams: streams.WithLabelValues("listening"), channelStreams: streams.WithLabelValues("channel"),
		replayed: resumptions.WithLabelValues("replayed"), lost: resumptions.WithLabelValues("lost"),
	}
}

// countResumption leaves out one that the client can try again.
func (m *metrics) countResumption(err error) {
	if err == nil {
		m.replayed.Inc()
	} else if errors.Is(err, session.ErrGone) || errors.Is(err, session.ErrNoSuchPlace) {
		m.lost.Inc()
	}
}

// Metrics returns the page for Prometheus, which asks for no token.
func (s *Server) Metrics() http.Handler { return s.metrics.page }

// serveMetrics records only refusals: a scrape changes nothing, and shows nothing of any user.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	in := s.newInbound(w, r)
	refused := in.site.guard.checkHost(r)
	if refused == nil {
		refused = in.authenticateSelf(in.header("Authorization"))
	}
	if refused == nil {
		if err := s.gateway.Permit(in.req.Caller, config.ReadMetrics); err != nil {
			refused = &refusal{http.StatusForbidden, err}
		}
	}
	if in.req.Method = "metrics/read"; refused != nil {
		http.Error(w, s.gateway.Record(&in.req, refused.err).Error(), refused.status)
		return
	}
	s.metrics.page.ServeHTTP(w, r)
}

// WithoutRebinding keeps web pages from a handler on loopback, which they can reach under a name of their own.
func WithoutRebinding(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := cmp.Or(hostOf(r), "localhost"); !config.IsLoopback(host) && net.ParseIP(host) == nil {
			http.Error(w, "On loopback this answers only to localhost or an IP address.", http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}
