// Package e2e tests the built gateway binary from outside: with a scripted server,
// with the official SDKs, and with the reference servers from npm.
package e2e
