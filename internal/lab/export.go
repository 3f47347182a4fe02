package lab

import "context"

// Export adds images, by the names in image.Exportable, to the OCI layout in dir. It needs no running lab.
func (l *Lab) Export(ctx context.Context, dir string, names ...string) error {
	s, err := newSupplier(l.progress)
	if err != nil {
		return err
	}
	return s.images.Export(ctx, l.binDir, dir, names)
}
