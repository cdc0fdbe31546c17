// kafkajs as a client for the Go tests. See type job in scripted_test.go.
const fs = require("fs");
const { Kafka, CompressionTypes, Partitioners, logLevel } = require("kafkajs");

const job = JSON.parse(process.argv[2]);
const read = (file) => (file ? fs.readFileSync(file) : undefined);
const kafka = new Kafka({
  brokers: job.Addrs,
  ssl: job.CAFile ? { ca: read(job.CAFile), cert: read(job.CertFile), key: read(job.KeyFile) } : undefined,
  sasl: job.Mechanism ? { mechanism: job.Mechanism, username: job.User, password: job.Password } : undefined,
  connectionTimeout: 30000,
  logLevel: logLevel.NOTHING,
});

async function produce() {
  const producer = kafka.producer({ idempotent: true, maxInFlightRequests: 1, createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  await producer.send({
    topic: job.Topic,
    compression: job.Codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None,
    messages: job.Records.map((r) => ({ key: r.Key, value: r.Value, timestamp: r.UnixMilli, headers: Object.fromEntries([r.Headers.split("=")]) })),
  });
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: job.Group, heartbeatInterval: 100, maxWaitTimeInMs: 100 });
  process.once("SIGINT", () => consumer.disconnect());
  await consumer.connect();
  await consumer.subscribe({ topic: job.Topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ message: m }) => {
      const headers = Object.entries(m.headers).map((pair) => pair.join("="));
      console.log([m.timestamp, m.key, headers, m.value].join("\t"));
    },
  });
}

job.Records ? produce() : consume();
