package main

import (
	"archive/zip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/lockstep-streams/lockstep/bench/internal/report"
)

// A program is a side's job, built.
type program struct {
	command []string
	digest  string
}

// build returns the side's program for the job in a package's folder. It builds each once.
func (l *lab) build(ctx context.Context, side, folder string) (p program, err error) {
	if side == report.FlinkRocksDB {
		side = report.Flink
	}
	if side == report.Streams || side == report.Flink || side == report.Handloop || side == report.Debezium {
		folder = "bench/" + side
	}
	name := side + "-" + filepath.Base(folder)
	if p, ok := l.programs[name]; ok {
		return p, nil
	}
	switch side {
	case report.Streams:
		p, err = l.buildStreams(ctx, folder)
	case report.Flink:
		p, err = l.buildMaven(ctx, "bench/flink/pom.xml", []string{folder, peersFolder}, "--add-opens=java.base/java.util=ALL-UNNAMED", "Jobs")
	case report.Debezium:
		p, err = l.buildMaven(ctx, "scripts/debezium/pom.xml", []string{folder}, "Changes")
	case report.Release:
		p, err = l.buildRelease(ctx, folder, name)
	default:
		p, err = l.buildGo(ctx, ".", folder, name)
	}
	if err == nil {
		l.programs[name] = p
	}
	return p, err
}

// buildRelease builds a job from the repository's history.
func (l *lab) buildRelease(ctx context.Context, folder, name string) (program, error) {
	tree, err := capture(exec.CommandContext(ctx, "git", "rev-parse", "--verify", "--end-of-options", l.release+"^{tree}"))
	if err != nil {
		return program{}, err
	}
	module := filepath.Join(l.cache, "release-"+tree)
	if _, err := os.Stat(module); err != nil {
		archive, partial := filepath.Join(l.scratch, "release.zip"), filepath.Join(l.scratch, "release")
		if _, err := capture(exec.CommandContext(ctx, "git", "archive", "--output", archive, tree)); err != nil {
			return program{}, err
		}
		files, err := zip.OpenReader(archive)
		if err != nil {
			return program{}, err
		}
		if err := errors.Join(os.CopyFS(partial, files), files.Close()); err != nil {
			return program{}, err
		}
		if err := os.Rename(partial, module); err != nil {
			return program{}, err
		}
	}
	return l.buildGo(ctx, module, folder, name)
}

func (l *lab) buildGo(ctx context.Context, module, folder, name string) (program, error) {
	// Building onto the last binary skips the link if nothing has changed. Without the revision, its digest changes
	// only with the code.
	binary := filepath.Join(l.cache, name)
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, "./"+folder)
	cmd.Dir, cmd.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := capture(cmd); err != nil {
		return program{}, err
	}
	// Another benchmark may replace that file while this one runs.
	own := filepath.Join(l.scratch, name)
	if err := os.Link(binary, own); err != nil {
		return program{}, err
	}
	digest, err := digestFiles(own)
	return program{[]string{own}, digest}, err
}

func (l *lab) buildStreams(ctx context.Context, folder string) (program, error) {
	lib, err := capture(exec.CommandContext(ctx, kafkaScript, "lib"))
	if err != nil {
		return program{}, err
	}
	return l.buildJava(ctx, []string{folder, peersFolder}, lib, "Jobs")
}

// buildMaven is buildJava with the jars that a pom names.
func (l *lab) buildMaven(ctx context.Context, pom string, folders []string, args ...string) (program, error) {
	digest, err := digestFiles(pom)
	if err != nil {
		return program{}, err
	}
	lib := filepath.Join(l.cache, filepath.Base(folders[0])+"-jars-"+digest)
	if _, err := capture(exec.CommandContext(ctx, "mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", "-DoutputDirectory="+lib)); err != nil {
		return program{}, err
	}
	return l.buildJava(ctx, folders, lib, args...)
}

// peersFolder has what the jobs of Kafka Streams and Flink share.
const peersFolder = "bench/peers"

// buildJava compiles folders against the jars in lib. The last argument is the main class.
func (l *lab) buildJava(ctx context.Context, folders []string, lib string, args ...string) (program, error) {
	var sources []string
	for _, folder := range folders {
		found, _ := filepath.Glob(filepath.Join(folder, "*.java"))
		sources = append(sources, found...)
	}
	digest, err := digestFiles(sources...)
	if err != nil {
		return program{}, err
	}
	jars, classes := filepath.Join(lib, "*"), filepath.Join(l.cache, filepath.Base(folders[0])+"-"+digest)
	if _, err := os.Stat(classes); err != nil {
		partial := filepath.Join(l.scratch, "classes")
		if _, err := capture(exec.CommandContext(ctx, "javac", slices.Concat([]string{"-proc:none", "-cp", jars, "-d", partial}, sources)...)); err != nil {
			return program{}, err
		}
		if err := os.Rename(partial, classes); err != nil {
			return program{}, err
		}
	}
	return program{append([]string{
		"java", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-XX:-UseDynamicNumberOfCompilerThreads", // a thread that ends would take its processor time with it
		"-Djava.io.tmpdir=" + l.scratch,          // a killed worker leaves its native libraries there
		"-cp", classes + string(filepath.ListSeparator) + jars,
	}, args...), digest}, nil
}

func digestFiles(paths ...string) (string, error) {
	hash := sha256.New()
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil)), nil
}
