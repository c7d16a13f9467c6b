// Package retired is --remove-retired: it deletes the internal topics of the re-keys and stages that a build retires.
//
// A topic's name does not say whose it is: a-b-main-changelog may serve stage main of job a-b, or stage b-main of
// job a. So a topic goes only if a commit of this job vouches for it, and only once the build that retires it has
// taken over. The job may run meanwhile. A changelog goes last, so a run that was cut short can be run again.
package retired
