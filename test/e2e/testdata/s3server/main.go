// Command s3server serves S3 from memory. The scenarios use it as a target that is not Ceph.
package main

import (
	"log"
	"net/http"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

func main() {
	log.Fatal(http.ListenAndServe(":8333", gofakes3.New(s3mem.New()).Server()))
}
