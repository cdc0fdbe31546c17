package raftstore

import (
	"context"
	"fmt"
	"log/slog"
)

// raftLogger is a raft.Logger. Raft narrates every election, so all but its errors are debug output.
// It requires that Fatal and Panic do not return; node.run recovers and stops the store.
type raftLogger struct{ to *slog.Logger }

func (l raftLogger) logf(level slog.Level, format string, args ...any) {
	if l.to.Enabled(context.Background(), level) {
		l.to.Log(context.Background(), level, "raft: "+fmt.Sprintf(format, args...))
	}
}

func (l raftLogger) Debug(...any)                        {}
func (l raftLogger) Debugf(string, ...any)               {}
func (l raftLogger) Info(args ...any)                    { l.Infof("%s", fmt.Sprint(args...)) }
func (l raftLogger) Infof(format string, args ...any)    { l.logf(slog.LevelDebug, format, args...) }
func (l raftLogger) Warning(args ...any)                 { l.Info(args...) }
func (l raftLogger) Warningf(format string, args ...any) { l.Infof(format, args...) }
func (l raftLogger) Error(args ...any)                   { l.Errorf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Errorf(format string, args ...any)   { l.logf(slog.LevelError, format, args...) }
func (l raftLogger) Fatal(args ...any)                   { l.Panic(args...) }
func (l raftLogger) Fatalf(format string, args ...any)   { l.Panicf(format, args...) }
func (l raftLogger) Panic(args ...any)                   { panic(fmt.Sprint(args...)) }
func (l raftLogger) Panicf(format string, args ...any)   { panic(fmt.Sprintf(format, args...)) }
