// Takes one lease from its handler's start to the broker's verdict.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pb "wakeline.example/go_worker/gen/wakeline/v1"
)

const maxOutput = 2 << 20

// A stop is why a handler's context ended, as the outcome to report.
type stop pb.OutcomeKind

func (s stop) Error() string { return pb.OutcomeKind(s).String() }

// attempt holds a slot until the handler has stopped, and the lease has its verdict or is lost.
func (w *worker) attempt(working context.Context, lease *pb.Lease, beat time.Duration) {
	defer w.nudge()
	defer w.free.Add(1)
	held, release := context.WithCancel(context.Background())
	defer release()
	ctx, interrupt := context.WithCancelCause(working)
	defer interrupt(nil)
	timedOut := stop(pb.OutcomeKind_OUTCOME_KIND_TIMED_OUT)
	if lease.TimeoutSeconds > 0 {
		defer time.AfterFunc(seconds(lease.TimeoutSeconds), func() { interrupt(timedOut) }).Stop()
	}

	obey := func(response *pb.HeartbeatResponse) bool {
		for _, answer := range response.Statuses {
			switch answer {
			case pb.LeaseStatus_LEASE_STATUS_CANCEL:
				interrupt(stop(pb.OutcomeKind_OUTCOME_KIND_CANCELLED))
			case pb.LeaseStatus_LEASE_STATUS_TIMEOUT:
				interrupt(timedOut)
			case pb.LeaseStatus_LEASE_STATUS_LOST:
				release()
				interrupt(nil)
			}
		}
		return len(response.Statuses) > 0
	}
	go func() {
		request := &pb.HeartbeatRequest{WorkerId: w.id, Beats: []*pb.Beat{{Token: lease.Token}}}
		for pause(held, beat) {
			exchange(held, w.broker.Heartbeat, request, obey)
		}
	}()

	outcome := w.run(ctx, lease)
	outcome.Token = lease.Token
	request := &pb.ReportRequest{WorkerId: w.id, Outcomes: []*pb.Outcome{outcome}}
	exchange(held, w.broker.Report, request, func(response *pb.ReportResponse) bool {
		for _, refusal := range response.Refusals {
			log.Printf("the outcome of job %s was refused: %s", lease.JobId, refusal.Message)
		}
		return len(response.Verdicts) > 0
	})
}

// run calls the handler, and says how that ended.
func (w *worker) run(ctx context.Context, lease *pb.Lease) (outcome *pb.Outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			outcome = failed(pb.OutcomeKind_OUTCOME_KIND_FAILED, fmt.Errorf("panic: %v", cause))
		}
	}()
	if len(lease.Payload) == 0 {
		lease.Payload = []byte("{}")
	}
	format, _, _ := strings.Cut(cmp.Or(lease.ContentType, "application/json"), ";")
	needs := strings.Fields(strings.ToLower(format + " " + lease.Encoding))
	if !slices.Equal(needs, []string{"application/json"}) { // Another worker may be able to read it.
		outcome = failed(pb.OutcomeKind_OUTCOME_KIND_UNDECODABLE, fmt.Errorf("it needs a worker that reads %v", needs))
		outcome.Needs = needs
		return outcome
	}
	if !utf8.Valid(lease.Payload) || !json.Valid(lease.Payload) {
		return failed(pb.OutcomeKind_OUTCOME_KIND_UNDECODABLE, errors.New("the payload is not JSON"))
	}
	var output []byte
	value, err := handlers[lease.Name](ctx, w, lease)
	if err == nil && value != nil {
		output, err = json.Marshal(value)
	}
	switch reason, stopped := context.Cause(ctx).(stop); {
	case err != nil && stopped:
		return failed(pb.OutcomeKind(reason), err)
	case err != nil:
		return failed(pb.OutcomeKind_OUTCOME_KIND_FAILED, err)
	case len(output) > maxOutput:
		return &pb.Outcome{Kind: pb.OutcomeKind_OUTCOME_KIND_OUTPUT_TOO_LARGE, OutputSize: uint64(len(output))}
	}
	return &pb.Outcome{Kind: pb.OutcomeKind_OUTCOME_KIND_SUCCEEDED, Output: output}
}

func failed(kind pb.OutcomeKind, err error) *pb.Outcome {
	message := strings.ToValidUTF8(fmt.Sprintf("%.4000s", err), "\uFFFD")
	return &pb.Outcome{Kind: kind, Failure: &pb.Failure{Type: fmt.Sprintf("%T", err), Message: message}}
}
