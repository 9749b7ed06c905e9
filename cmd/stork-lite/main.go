// Command stork-lite puts Kubernetes pods where their storage is.
package main

import (
	"os"

	"github.com/stork-lite/stork-lite/pkg/cli"
	"github.com/stork-lite/stork-lite/pkg/driver"
	"github.com/stork-lite/stork-lite/pkg/driver/fake"
	"github.com/stork-lite/stork-lite/pkg/driver/http"
	"github.com/stork-lite/stork-lite/pkg/driver/linstor"
	"github.com/stork-lite/stork-lite/pkg/driver/longhorn"
	"github.com/stork-lite/stork-lite/pkg/driver/mayastor"
)

func main() { os.Exit(cli.Main(drivers())) }

func drivers() cli.Drivers {
	return cli.Drivers{
		Default:  []driver.Driver{longhorn.New()},
		Optional: []driver.Driver{fake.New(), http.New(), linstor.New(), mayastor.New()},
	}
}
