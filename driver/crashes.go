package driver

// CrashReporter is implemented by a Driver whose Observe has crashes among its Problems. For other daemons, the
// core reports each container that has ended with the exit code of a signal such as SIGSEGV or SIGABRT.
type CrashReporter interface {
	// ReportsCrashesOf is true for the types of daemon that Observe covers.
	ReportsCrashesOf(daemonType string) bool
}
