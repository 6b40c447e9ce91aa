import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { ClassSelect, Select } from "../shared/controls";
import { act, frozen, type Host } from "../shared/host";
import type { ConceptState, Settings } from "./types";

const BASELINES = new Map([
  ["average_activation", "average negative"],
  ["mean", "mean input"],
  ["median", "median input"],
  ["max_entropy", "most uncertain"],
  ["concept_occluding", "concept occluded"],
  ["concept_forgetting", "concept forgotten"],
  ["own", "your own"],
]);

/** The settings asked for, which run ahead of the result's while the kernel works, and a way to change them. */
export function useSettings(host: Host): [Settings, (change: Partial<Settings>) => void] {
  const [, redraw] = useState(0);
  const asked = useRef<Settings | null>(null);
  const current = (): Settings => {
    const { target, layer, baseline } = asked.current ?? (host.state as ConceptState);
    return { target, layer, baseline };
  };
  function change(part: Partial<Settings>) {
    const settings = { ...current(), ...part };
    asked.current = settings;
    redraw((count) => count + 1);
    act(host, "explain", settings).then(() => {
      if (asked.current === settings) asked.current = null;
      redraw((count) => count + 1);
    });
  }
  return [current(), change];
}

interface Props {
  host: Host;
  settings: Settings;
  change(part: Partial<Settings>): void;
  children: ComponentChildren;
}

export function Toolbar({ host, settings, change, children }: Props) {
  const state = host.state as ConceptState;
  const why = host.link === "offline" ? null : frozen(host);
  const allowed = (part: Partial<Settings>) => host.can("explain", { ...settings, ...part });
  return (
    <div class="ics-bar">
      <ClassSelect
        classes={state.classes}
        likely={state.likely}
        value={settings.target}
        revision={state.key}
        allowed={(target) => allowed({ target })}
        onChange={(target) => change({ target })}
        why={why}
      />
      <Select
        label="Layer"
        value={settings.layer}
        options={state.layers.map(({ name, cost }) => ({
          value: name,
          label: cost ? `${name} (about ${cost})` : name,
          disabled: !allowed({ layer: name }),
        }))}
        onChange={(layer) => change({ layer })}
        why={why}
      />
      <Select
        label="Baseline"
        value={settings.baseline}
        options={state.baselines.map((name) => ({
          value: name,
          label: BASELINES.get(name) ?? name,
          disabled: !allowed({ baseline: name }),
        }))}
        onChange={(baseline) => change({ baseline })}
        why={why}
      />
      {children}
    </div>
  );
}
