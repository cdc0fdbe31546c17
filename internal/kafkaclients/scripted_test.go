package kafkaclients_test

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"

	"github.com/replog/replog"
)

var (
	python  = flag.String("python", "", "also test kafka-python, with this `interpreter`")
	kafkaJS = flag.String("kafkajs", "", "also test kafkajs, from this node_modules `directory`")
)

func scriptedClients() (clients []client) {
	if *python != "" {
		s := script{program: *python, file: "testdata/client.py"}
		clients = append(clients, client{name: "kafka-python", codecs: allCodecs, assignors: []string{"range"}, produce: s.produce, consume: s.consume})
	}
	if *kafkaJS != "" {
		s := script{program: "node", file: "testdata/client.js", env: []string{"NODE_PATH=" + *kafkaJS}}
		clients = append(clients, client{
			name: "kafkajs", idempotent: true, codecs: []replog.Compression{replog.NoCompression, replog.Gzip}, assignors: []string{"RoundRobinAssigner"},
			produce: s.produce, consume: s.consume,
		})
	}
	return clients
}

// script is a client in another language. Its one argument is a job in JSON.
type script struct {
	program, file string
	env           []string
}

type job struct {
	Addrs                                                []string
	Topic, Group, Codec                                  string
	CAFile, CertFile, KeyFile, Mechanism, User, Password string
	Records                                              []record // to produce; with none it consumes
}

func (p script) command(ctx context.Context, s settings, records []record) *exec.Cmd {
	text, _ := json.Marshal(job{s.Addrs(), topic, group, s.codec.String(), s.caFile, s.certFile, s.keyFile, s.mechanism, s.user, s.password, records})
	cmd := exec.CommandContext(ctx, p.program, p.file, string(text))
	cmd.Env = append(os.Environ(), p.env...)
	return cmd
}

func (p script) produce(ctx context.Context, s settings, records []record) error {
	_, err := output(p.command(ctx, s, records), "")
	return err
}

func (p script) consume(ctx context.Context, s settings, deliver func(record)) error {
	return follow(ctx, p.command(ctx, s, nil), deliver)
}
