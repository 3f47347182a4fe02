package driver

import "context"

// Exporter is a System whose own daemons serve metrics to Prometheus. The core gives them a Service.
type Exporter interface {
	// Metrics says where they are served.
	Metrics(ctx context.Context, c *Cluster) (MetricsEndpoint, error)
}

// MetricsEndpoint is /metrics, over plain HTTP, on every daemon of one type.
type MetricsEndpoint struct {
	DaemonType string
	Port       int32
}
