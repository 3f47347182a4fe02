package monitoring

import (
	"context"
	"path"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

var volumeCalls = prometheus.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "keelson_csi_call_duration_seconds",
	Help:    "How long the operator took over calls of the CSI controller service, by their gRPC result.",
	Buckets: []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 15, 60},
}, []string{"method", "code"})

// TimeVolumeCall is a grpc.UnaryServerInterceptor.
func TimeVolumeCall(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	start := time.Now()
	response, err := handle(ctx, request)
	volumeCalls.WithLabelValues(path.Base(call.FullMethod), status.Code(err).String()).Observe(time.Since(start).Seconds())
	return response, err
}
