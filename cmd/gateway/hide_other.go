//go:build !linux

package main

func hideFromChildren() {}

func parentShows(string) bool { return false }
