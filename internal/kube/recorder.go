package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

// Recorder returns a function that makes a Kubernetes event of each that is about something, until ctx ends.
func (c *Client) Recorder(ctx context.Context) (func(events.Event), error) {
	core, err := typedcorev1.NewForConfigAndClient(c.config, c.http)
	if err != nil {
		return nil, fmt.Errorf("setting up events: %w", err)
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	recorder := broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: object.Manager})
	return func(e events.Event) {
		about := c.subject(e)
		if about == nil {
			return
		}
		eventType := corev1.EventTypeWarning
		if e.Severity == events.Info {
			eventType = corev1.EventTypeNormal
		}
		text := e.Message
		if e.Fix != "" {
			text += ". Fix: " + e.Fix
		}
		recorder.Event(about, eventType, e.Reason, text)
	}, nil
}

// subject returns what an event is about, or nil.
func (c *Client) subject(e events.Event) *corev1.ObjectReference {
	if o := e.Object; o != nil {
		return &corev1.ObjectReference{
			APIVersion: c.kind.API.String(),
			Kind:       c.kind.Say.Kind,
			Namespace:  o.Namespace,
			Name:       o.Name,
			UID:        o.UID,
		}
	}
	if d := e.Deployment; d != nil {
		return &corev1.ObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Namespace: d.Namespace, Name: d.Name, UID: d.UID}
	}
	return nil
}
