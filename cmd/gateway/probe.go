package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mcpgateway/mcp-gateway/internal/outbound"
)

// probeCommand is for an image that has no other HTTP client.
func probeCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "probe [URL]",
		Short: "Exit 0 if the gateway at URL, by default http://127.0.0.1:8080, is ready",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			base := append(args, "http://127.0.0.1:8080")[0]
			base = strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(base, "/"), "/readyz"), "/mcp")
			req, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, base+"/readyz", nil)
			if err != nil || req.URL.Host == "" {
				return fmt.Errorf("%q is not a URL such as http://127.0.0.1:8080", base)
			}
			for began := time.Now(); ; time.Sleep(250 * time.Millisecond) {
				if err := probe(req); err == nil {
					fmt.Fprintln(cmd.OutOrStdout(), "ready")
					return nil
				} else if time.Since(began) >= wait {
					return fmt.Errorf("%s is not ready: %w", req.URL.Host, err)
				}
			}
		},
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "go on trying for this long")
	return cmd
}

// probe checks no certificate. As the kubelet's, it sends nothing secret, and uses an address that none names.
func probe(req *http.Request) error {
	client := outbound.Client(nil, 5*time.Second)
	client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return outbound.Status(resp.StatusCode)
	}
	return nil
}
