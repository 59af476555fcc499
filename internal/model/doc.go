// Package model holds the values that pass through the pipeline: what is to be removed, what the
// cluster holds, and what was observed of it. It reads nothing and decides nothing.
package model
