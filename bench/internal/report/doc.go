// Package report keeps the benchmark's results in a JSON Lines file, and turns them into tables and pictures.
//
// A figure is the median of the runs that count: for each scenario and side, those with the same build and settings
// as its newest run, at the scale of the scenario's newest run. So more runs add to a figure, and a changed program
// starts it anew. A failed run gives no figure and is listed below the tables.
package report
