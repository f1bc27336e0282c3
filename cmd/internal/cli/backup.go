package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kaon-faas/kaon/storage/disk"
)

func fileCommand(use, short, long string, run func(file string) error) *cobra.Command {
	return &cobra.Command{Use: use + " FILE", Short: short, Long: short + ".\n\n" + long, RunE: func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New(`give one file, or "-" for a pipe`)
		}
		return run(args[0])
	}}
}

func (a *app) backupCommand() *cobra.Command {
	return fileCommand("backup", "Save a stopped server's data folder as one file",
		"It has the resources, archives, topics, pending events, dead letters, logs, secrets and tokens, so keep it as safe as those.", func(file string) (err error) {
			if file == "-" {
				return disk.Backup(a.dataDir, a.out)
			}
			partial, err := os.CreateTemp(filepath.Dir(file), ".kaon-backup-")
			if err != nil {
				return fmt.Errorf("cannot write to %s: %w", file, errors.Unwrap(err))
			}
			defer os.Remove(partial.Name())
			if err := cmp.Or(disk.Backup(a.dataDir, partial), partial.Sync(), partial.Close()); err != nil {
				return err
			} else if err := os.Rename(partial.Name(), file); err != nil {
				return err
			}
			a.say("%s is saved in %s", a.dataDir, file)
			return nil
		})
}

func (a *app) restoreCommand() *cobra.Command {
	return fileCommand("restore", "Fill an empty data folder from a backup", "A backup that is damaged, or is of a newer format, restores nothing.", func(file string) (err error) {
		in := os.Stdin
		if file != "-" {
			if in, err = os.Open(file); err != nil {
				return err
			}
			defer in.Close()
		}
		if err = disk.Restore(a.dataDir, in); err == nil {
			a.say(`%s is restored; "kaon up" goes on from where the backup was made`, a.dataDir)
		}
		return err
	})
}
