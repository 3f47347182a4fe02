package driver

import "context"

// Exporter is a System whose own daemons serve metrics to Prometheus. The core gives them a Service.
type Exporter interface {
	// Metrics says where they are served.
	Metrics(ctx context.Context, c *Cluster) (MetricsEndpoint, error)
}

// MetricsEndpoint is /metrics, over plain HTTP, on the daemons of one type.
type MetricsEndpoint struct {
	DaemonType string
	// DaemonID, if set, is the only one of them that serves it now.
	DaemonID string
	Port     int32
}
