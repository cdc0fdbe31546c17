"""kafka-python as a client for the Go tests. See type job in scripted_test.go."""
import json
import signal
import sys
import threading

from kafka import KafkaConsumer, KafkaProducer

job = json.loads(sys.argv[1])
common = dict(
    bootstrap_servers=job["Addrs"],
    security_protocol=("SASL_" if job["Mechanism"] else "") + ("SSL" if job["CAFile"] else "PLAINTEXT"),
    ssl_cafile=job["CAFile"] or None,
    ssl_certfile=job["CertFile"] or None,
    ssl_keyfile=job["KeyFile"] or None,
    sasl_mechanism=job["Mechanism"] or None,
    sasl_plain_username=job["User"],
    sasl_plain_password=job["Password"],
)


def produce():
    codec = None if job["Codec"] == "none" else job["Codec"]
    producer = KafkaProducer(acks="all", retries=1000, max_in_flight_requests_per_connection=1, compression_type=codec, **common)
    sent = []
    for r in job["Records"]:
        key, value = r["Headers"].split("=")
        sent.append(producer.send(job["Topic"], r["Value"].encode(), r["Key"].encode(), [(key, value.encode())], timestamp_ms=r["UnixMilli"]))
    for future in sent:
        future.get()
    producer.close()


def consume():
    stopped = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stopped.set())
    consumer = KafkaConsumer(
        job["Topic"], group_id=job["Group"], auto_offset_reset="earliest", auto_commit_interval_ms=100, heartbeat_interval_ms=100, **common
    )
    while not stopped.is_set():
        for records in consumer.poll(100).values():
            for r in records:
                headers = ",".join(f"{key}={value.decode()}" for key, value in r.headers)
                print(r.timestamp, r.key.decode(), headers, r.value.decode(), sep="\t", flush=True)
    consumer.close()


produce() if job["Records"] else consume()
