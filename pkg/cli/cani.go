package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stork-lite/stork-lite/internal/inspect/load"
	"github.com/stork-lite/stork-lite/internal/inspect/manifest"
	"github.com/stork-lite/stork-lite/internal/inspect/printer"
	"github.com/stork-lite/stork-lite/internal/inspect/safety"
)

// errUnknown means that a command has printed the answer "unknown".
var errUnknown = errors.New("the answer is unknown")

// minPollInterval is the shortest time between two reads of the cluster with --wait.
const minPollInterval = time.Second

// maxProgressLines is how many reasons --wait shows at a time.
const maxProgressLines = 5

func newCanI(connection *connectionFlags, drivers Drivers) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "can-i",
		Short: "Tell whether a reboot, a removal, a failure or a manifest is safe",
		Long: "Tell whether an action would lose data or a quorum, or would hang. It changes nothing, and stork-lite need not be\n" +
			"installed. The first word is yes, no or unknown, and the exit code 0, 2 or 1.",
		Args: cobra.ArbitraryArgs,
		// Cobra would print the help and exit with 0, which a script takes for yes.
		RunE: func(*cobra.Command, []string) error {
			return errors.New("can-i takes one of reboot, remove, lose and apply; see can-i --help")
		},
	}
	newFlags := func(use, short string) *canIFlags {
		verb := &cobra.Command{Use: use, Short: short, Args: cobra.ArbitraryArgs}
		cmd.AddCommand(verb)
		return newCanIFlags(verb, connection, drivers)
	}
	addReboot(newFlags("reboot NODE... | -l SELECTOR | --plan", "Tell whether nodes can be drained and restarted, all at once"))
	addRemove(newFlags("remove NODE... | -l SELECTOR", "Tell whether nodes can be drained and deleted, with their disks"))
	addLose(newFlags("lose node/NAME | zone/NAME | rack/NAME | any-node | any-zone | any-rack", "Tell whether data and quorums survive a failure"))
	addApply(newFlags("apply FILE... | -", "Tell whether the workloads in manifests would run, and keep their claims"))
	return cmd
}

type canIFlags struct {
	*inspectFlags
	options safety.Options
	ignored []string
	wait    bool
	timeout time.Duration
}

// question is asked again after each reload of the snapshot.
type question func(context.Context, *safety.Checker) (*safety.Answer, error)

func newCanIFlags(cmd *cobra.Command, connection *connectionFlags, drivers Drivers) *canIFlags {
	f := &canIFlags{inspectFlags: newInspectFlags(cmd, connection, drivers, "the `namespace` of manifests that name none (default: the context's, or with -f, default)")}
	f.addFileFlags()
	cmd.Flags().StringSliceVar(&f.ignored, "ignore", nil, "waive the reasons with this `CODE[:NAMESPACE/NAME]`; may be repeated")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "block until the answer is yes, or has a permanent reason")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "with --wait, give the last answer after this long (default: no limit)")
	return f
}

func (f *canIFlags) addNodeFlags() {
	f.cmd.Flags().StringVarP(&f.selectorText, "selector", "l", "", "take the nodes that match this label `selector`")
	f.cmd.Flags().BoolVar(&f.options.NoDowntime, "no-downtime", false, "count a pod that would be down meanwhile as a reason")
	f.cmd.ValidArgsFunction = f.completeNodes
}

// nodeQuestion is a method of safety.Checker that takes the names of nodes.
type nodeQuestion func(*safety.Checker, context.Context, []string) (*safety.Answer, error)

// askAboutNodes asks about the nodes of args, or of the selector. With neither, it takes all nodes if defaultsToAll.
func (f *canIFlags) askAboutNodes(getAnswer nodeQuestion, args []string, defaultsToAll bool) error {
	if hasSelector := f.selectorText != ""; len(args) > 0 && hasSelector || len(args) == 0 && !hasSelector && !defaultsToAll {
		return fmt.Errorf("can-i %s takes either the names of nodes or -l", f.cmd.Name())
	}
	return f.ask(func(ctx context.Context, checker *safety.Checker) (_ *safety.Answer, err error) {
		var names []string
		for _, arg := range args {
			names = append(names, strings.TrimPrefix(arg, "node/")) // kubectl get -o name prints this prefix.
		}
		if len(args) == 0 {
			if names, err = checker.SelectNodes(f.selector); err != nil {
				return nil, err
			}
		}
		return getAnswer(checker, ctx, names)
	})
}

func addReboot(f *canIFlags) {
	f.addNodeFlags()
	plan := f.cmd.Flags().Bool("plan", false, "print an order for the nodes, by default all, in few safe batches")
	f.cmd.RunE = func(_ *cobra.Command, args []string) error {
		if *plan {
			return f.askAboutNodes((*safety.Checker).PlanReboots, args, true)
		}
		return f.askAboutNodes((*safety.Checker).CheckReboot, args, false)
	}
}

func addRemove(f *canIFlags) {
	f.addNodeFlags()
	f.cmd.RunE = func(_ *cobra.Command, args []string) error {
		return f.askAboutNodes((*safety.Checker).CheckRemoval, args, false)
	}
}

func addLose(f *canIFlags) {
	f.cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"any-node", "any-zone", "any-rack"}, cobra.ShellCompDirectiveNoFileComp)
	f.cmd.RunE = func(_ *cobra.Command, args []string) error {
		domain, err := safety.ParseFailureDomain(strings.Join(args, " "))
		if err != nil {
			return err
		}
		return f.ask(func(ctx context.Context, checker *safety.Checker) (*safety.Answer, error) {
			return checker.CheckLoss(ctx, domain)
		})
	}
}

func addApply(f *canIFlags) {
	f.cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New("can-i apply takes the files to apply as arguments, or - for standard input; -f names a dump of the cluster")
		case slices.Contains(args, "-") && slices.Contains(f.files, "-"):
			return errors.New("standard input cannot be both the manifests and, with -f, the cluster")
		}
		if err := f.resolveNamespace(); err != nil {
			return err
		}
		log := newWarningLogger(cmd.ErrOrStderr())
		reader := manifest.Reader{Namespace: f.namespace, Recursive: f.recursive, Stdin: cmd.InOrStdin(), Warn: func(message string) { log.Warn(message) }}
		manifests, err := safety.ReadManifests(reader, args)
		if err != nil {
			return err
		}
		return f.ask(func(ctx context.Context, checker *safety.Checker) (*safety.Answer, error) {
			return checker.CheckApply(ctx, manifests)
		})
	}
}

func (f *canIFlags) checkFlags() error {
	for _, text := range f.ignored {
		waiver, err := safety.ParseWaiver(text)
		if err != nil {
			return fmt.Errorf("--ignore: %w", err)
		}
		f.options.Waivers = append(f.options.Waivers, waiver)
	}
	switch {
	case f.wait && len(f.files) > 0:
		return errors.New("--wait needs a cluster, and cannot go with -f")
	case f.timeout < 0 || f.timeout > 0 && !f.wait:
		return fmt.Errorf("--timeout needs --wait and a positive duration, got %v", f.timeout)
	}
	return nil
}

func (f *canIFlags) ask(getAnswer question) error {
	if err := f.checkFlags(); err != nil {
		return err
	}
	snapshot, err := f.newSnapshot()
	if err != nil {
		return err
	}
	checker := safety.NewChecker(snapshot, f.storage.schedulerName)
	checker.Options = f.options
	if err := f.readSnapshot(snapshot); err != nil {
		return err
	}
	answer, err := getAnswer(f.cmd.Context(), checker)
	if err == nil && f.wait {
		answer, err = f.waitForYes(snapshot, answer, func() (*safety.Answer, error) { return getAnswer(f.cmd.Context(), checker) })
	}
	if err != nil {
		return err
	}
	if err := f.output.print(f.cmd, answer, answer.Verdict == safety.No); err != nil || answer.Verdict == safety.Yes {
		return err
	}
	return errUnknown
}

// waitForYes reports each new set of reasons on stderr, so that stdout starts with the final verdict. It outlasts an outage of the
// API server, which may itself be rebooting.
func (f *canIFlags) waitForYes(snapshot *load.Snapshot, answer *safety.Answer, getAnswer func() (*safety.Answer, error)) (*safety.Answer, error) {
	var deadline <-chan time.Time
	if f.timeout > 0 {
		deadline = time.After(f.timeout)
	}
	for lastProgress, interval := "", minPollInterval; !answer.IsFinal(); {
		var page printer.Page
		for _, reason := range answer.Reasons[:min(len(answer.Reasons), maxProgressLines)] {
			page.Line(printer.Plain.Of("Waiting for %s:%s: %s", reason.Code, reason.Object, reason.Message))
		}
		if page.String() != lastProgress {
			lastProgress = page.String()
			fmt.Fprint(f.cmd.ErrOrStderr(), lastProgress)
		}
		select {
		case <-deadline:
			return answer, nil
		case <-f.cmd.Context().Done():
			return nil, context.Cause(f.cmd.Context())
		case <-time.After(interval):
		}
		err := snapshot.Reload(f.cmd.Context())
		// Lists are costly in a large cluster, so they take at most a fifth of the time.
		if interval = max(minPollInterval, 4*time.Since(snapshot.Time)); err != nil {
			snapshot.Log.Warnf("trying again, after an error in %v", err)
		} else if answer, err = getAnswer(); err != nil {
			return nil, err
		}
	}
	return answer, nil
}
