import { Group } from "../shared/Group";
import { useAnswer } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { RevelHost } from "./host";

interface Props {
  host: RevelHost;
  panels: string[];
  /** Whether a run is waiting for its button. Its estimate would give way to that of finer features. */
  pending: boolean;
  open: string | null;
  setOpen(panel: string | null): void;
}

/** The buttons that open the panels. A large model with few features is offered more, if those can be run. */
export function More({ host, panels, pending, open, setOpen }: Props) {
  const { state, example } = host;
  const idle = !pending && !frozen(host) && !state.partial && !host.status.job;
  const split = idle ? state.splits.find(({ value }) => value === state.finer) : undefined;
  const settings = { ...state.settings, features: split?.value ?? "", evaluations: null };
  const estimate = useAnswer(host, "estimate", split ? { settings, example } : null);
  return (
    <Group label="More">
      {panels.map((name) => (
        <button
          key={name}
          type="button"
          aria-expanded={open === name}
          onClick={() => setOpen(open === name ? null : name)}
        >
          {name}
        </button>
      ))}
      {split && estimate.value && (
        <button type="button" onClick={() => act(host, "run", { settings, example })}>
          Refine: {split.label} (about {estimate.value})
        </button>
      )}
    </Group>
  );
}
