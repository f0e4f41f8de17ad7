// Asks for work, when a hint or the clock says that there may be some.

package main

import (
	"context"
	"time"

	pb "wakeline.example/go_worker/gen/wakeline/v1"
)

// listen turns hints into claims. Losing one only delays a job until the next poll.
func (w *worker) listen(ctx context.Context) error {
	hints, err := w.broker.Hints(ctx, &pb.HintsRequest{})
	for err == nil {
		if _, err = hints.Recv(); err == nil && w.free.Load() > 0 {
			w.nudge()
		}
	}
	return err
}

func (w *worker) nudge() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// claim asks for work on one stream. It stops only between requests, when no lease is on its way.
func (w *worker) claim(claiming, working context.Context, slots int) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := w.broker.Claim(ctx)
	if err != nil {
		return err
	}
	hello := &pb.Hello{WorkerId: w.id, Concurrency: uint32(slots), Reads: []string{"application/json"}}
	for name := range handlers {
		hello.Jobs = append(hello.Jobs, &pb.Declaration{Name: name})
	}
	stream.Send(&pb.ClaimRequest{Hello: hello, Immediate: true, Slots: uint32(w.free.Load())})
	for { // When Send fails, Recv has the status.
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		for _, lease := range response.Leases {
			w.free.Add(-1)
			w.running.Go(func() { w.attempt(working, lease, seconds(response.LeaseSeconds/3)) })
		}
		if !response.Answered {
			continue
		}
		wait := time.Second
		if due := response.NextDueSeconds; due != nil && w.free.Load() > 0 {
			wait = min(wait, seconds(*due))
		}
		select {
		case <-w.wake:
		case <-time.After(wait):
		case <-claiming.Done():
		}
		if claiming.Err() != nil {
			return nil
		}
		stream.Send(&pb.ClaimRequest{Immediate: true, Slots: uint32(w.free.Load())})
	}
}
