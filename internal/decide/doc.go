// Package decide holds every decision, each in a package below it. They are pure: they take facts and
// times as values, and use no client, context or clock.
package decide
