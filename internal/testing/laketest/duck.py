"""Runs each line of input, a query as a JSON string, and answers with a line of JSON: rows of text, or an error."""

import json
import sys

import duckdb

database = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 2})
database.execute("SET TimeZone = 'UTC'; SET enable_external_file_cache = false; SET enable_progress_bar = false")
if len(sys.argv) > 1:
    import s3fs

    endpoint, key, secret = sys.argv[1:]
    database.register_filesystem(
        s3fs.S3FileSystem(endpoint_url=endpoint, key=key, secret=secret, client_kwargs={"region_name": "us-east-1"}, use_listings_cache=False)
    )

for line in sys.stdin:
    try:
        rows = database.execute(f"SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM ({json.loads(line)})").fetchall()
        answer = {"rows": ["|".join(row) for row in rows]}
    except Exception as error:
        answer = {"error": str(error)}
    print(json.dumps(answer), flush=True)
