package driver

// LoginRequirer is implemented by a NodeDriver whose volumes could once be mounted without a login. The agent
// then reports the mounts for which Login was empty, in Node.Mounts, so that the driver knows when the last has gone.
type LoginRequirer interface {
	// RequiresLogin only marks the NodeDriver.
	RequiresLogin()
}

// FileMender is implemented by a FileClient whose mounts depend on a process that can be replaced while they are in use.
type FileMender interface {
	// MendFiles starts that process again if it has died. It is called every few seconds, also while another
	// call for the volume is running, since that call may be waiting for the process.
	MendFiles(m Mount) error
}
