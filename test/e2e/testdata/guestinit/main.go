// Command guestinit is the first process of the QEMU guest. It runs Keelson's agent, and lets the test
// reach the agent's CSI socket on port 1 and run scripts on port 2.
package main

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"

	"github.com/vishvananda/netlink"
)

const socket = "/var/lib/kubelet/plugins/csi.keelson.dev/csi.sock"

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func command(script string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin"}
	return cmd
}

func console(script string) {
	cmd := command(script)
	// There is no /dev/null yet.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	must(cmd.Run())
}

func main() {
	console(`mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
		mount -t cgroup2 cgroup /sys/fs/cgroup
		modprobe --all virtio_pci virtio_net; mkdir -p /var/lib/kubelet/plugins_registry`)
	// These are the addresses of QEMU's user network.
	for name, address := range map[string]string{"lo": "127.0.0.1/8", "eth0": "10.0.2.15/24"} {
		device, err := netlink.LinkByName(name)
		must(err)
		parsed, err := netlink.ParseAddr(address)
		must(err)
		must(errors.Join(netlink.AddrReplace(device, parsed), netlink.LinkSetUp(device)))
	}
	must(netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP("10.0.2.2")}))

	go serve(":1", func(conn net.Conn) {
		agent, err := net.Dial("unix", socket)
		if err != nil {
			return
		}
		defer agent.Close()
		go io.Copy(agent, conn)
		io.Copy(conn, agent)
	})
	go http.ListenAndServe(":2", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		script, _ := io.ReadAll(r.Body)
		out, err := command(string(script)).CombinedOutput()
		if err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
		w.Write(out)
	}))
	console(`while sleep 0.1; do
		program=/keelsond; [ ! -e /earlier ] || program=/earlier
		$program agent --node guest --kubeconfig /kubeconfig & echo $! >/agent.pid
		wait
	done`)
}

func serve(address string, handle func(net.Conn)) {
	listener, err := net.Listen("tcp", address)
	must(err)
	for {
		conn, err := listener.Accept()
		must(err)
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}
