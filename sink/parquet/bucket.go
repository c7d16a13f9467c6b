package parquet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/termtext"
	"github.com/lockstep-streams/lockstep/sink/internal/runner"
)

const (
	amazon = "https://s3.amazonaws.com"
	// slowestUpload, in bytes a second, extends the time that an upload may take.
	slowestUpload = 128 << 10
	// largestRead is more than any file that the sink reads back.
	largestRead = 16 << 20
)

// lastingCodes are the answers that will be the same next time.
var lastingCodes = []string{
	"AccessDenied", "AllAccessDisabled", "AuthorizationHeaderMalformed", "InvalidAccessKeyId", "InvalidBucketName", "KeyTooLongError",
	"NoSuchBucket", "NotImplemented", "PermanentRedirect", "SignatureDoesNotMatch",
}

// A bucket is files under a prefix in an S3-compatible store.
type bucket struct {
	client       *minio.Client
	transport    *http.Transport
	name, prefix string
	scratch      string
	patience     time.Duration
}

func openBucket(u *url.URL, env runner.Env) (files, error) {
	if err := s3utils.CheckValidBucketName(u.Host); err != nil {
		return nil, fmt.Errorf("the URL names the bucket %q: %w", u.Host, err)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the URL's query: %w", err)
	}
	for name := range query {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("the URL has the parameter %q, and takes only endpoint and region", name)
		}
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), amazon))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" || endpoint.User != nil {
		return nil, errors.New("the store's endpoint must read http://HOST:PORT or https://HOST:PORT")
	}
	keys := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	if s3utils.IsAmazonEndpoint(*endpoint) { // No other store knows the machine's role.
		keys = append(keys, &credentials.IAM{})
	}
	b := &bucket{name: u.Host, prefix: strings.Trim(u.Path, "/"), scratch: env.Dir, patience: env.Config.StuckAfter}
	secure := endpoint.Scheme == "https"
	if b.transport, err = minio.DefaultTransport(secure); err != nil {
		return nil, err
	}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(keys), Secure: secure, Transport: b.transport,
		Region:     cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		MaxRetries: 4, // Then the task says what it waits for, and starts again.
	})
	return b, err
}

func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

func (b *bucket) locate(name string) string { return "s3://" + path.Join(b.name, b.prefix, name) }

// create uploads in one request, since the parts of an upload that is cut off would stay, unseen and billed.
func (b *bucket) create(ctx context.Context, name string, write func(io.Writer) error) error {
	file, err := createScratch(b.scratch)
	if err != nil {
		return err
	}
	defer closeScratch(file)
	if err := write(file); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, b.patience+time.Duration(size/slowestUpload)*time.Second)
	defer cancel()
	_, err = b.client.PutObject(ctx, b.name, b.key(name), io.NewSectionReader(file, 0, size), size, minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true})
	return b.judge("writing", name, err)
}

func (b *bucket) read(ctx context.Context, name string) (content []byte, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
		content, err = io.ReadAll(io.LimitReader(body, largestRead))
	}
	if isMissing(err) {
		return nil, false, nil
	}
	return content, err == nil, b.judge("reading", name, err)
}

func (b *bucket) exists(ctx context.Context, name string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	_, err := b.client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
	if isMissing(err) {
		return false, nil
	}
	return err == nil, b.judge("looking for", name, err)
}

// move copies within the store, and then deletes. If two workers copy, both write the same bytes under the same name.
func (b *bucket) move(ctx context.Context, from, to string) (found bool, err error) {
	// Stores differ in how they refuse to copy what is missing.
	if found, err = b.exists(ctx, from); !found {
		return false, err
	}
	copying, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	_, err = b.client.CopyObject(copying, minio.CopyDestOptions{Bucket: b.name, Object: b.key(to)}, minio.CopySrcOptions{Bucket: b.name, Object: b.key(from)})
	if err != nil {
		return false, b.judge("publishing", to, err)
	}
	return true, b.remove(ctx, from)
}

func (b *bucket) list(ctx context.Context, folder string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.key(folder) + "/"}) {
		if object.Err != nil {
			return nil, b.judge("listing", folder, object.Err)
		}
		names = append(names, path.Base(object.Key))
	}
	return names, nil
}

func (b *bucket) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, b.patience)
	defer cancel()
	return b.judge("deleting", name, b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
}

func (b *bucket) close() { b.transport.CloseIdleConnections() }

func isMissing(err error) bool { return minio.ToErrorResponse(err).Code == minio.NoSuchKey }

// judge says whether an error stops the sink, or is retried.
func (b *bucket) judge(doing, name string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	// Only its text is kept, since its cause would be explained as a broker's.
	text := termtext.Safe(fmt.Sprintf("%s %s at %s: %.1000s", doing, b.locate(name), b.client.EndpointURL().Host, err.Error()))
	switch code := minio.ToErrorResponse(err).Code; {
	case slices.Contains(lastingCodes, code):
		return runner.Stop(fmt.Errorf("%s (%s): check the bucket, its region, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", text, code))
	case conn.Refused(err):
		return runner.Stop(errors.New(text))
	}
	return errors.New(text)
}
