import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { ClassSelect, Select } from "../shared/controls";
import { Group } from "../shared/Group";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { ConceptState } from "./protocol";

type Settings = Pick<ConceptState, "target" | "layer" | "baseline">;

/** The settings asked for, which run ahead of the result's while the kernel works, and a way to change them. */
export function useSettings(host: ConceptHost): [Settings, (change: Partial<Settings>) => void] {
  const [asked, setAsked] = useState<Partial<Settings>[]>([]);
  function change(part: Partial<Settings>) {
    setAsked((waiting) => [...waiting, part]);
    act(host, "explain", part).then(() => setAsked((waiting) => waiting.filter((other) => other !== part)));
  }
  const { target, layer, baseline } = host.state;
  return [Object.assign({ target, layer, baseline }, ...asked), change];
}

interface Props {
  host: ConceptHost;
  settings: Settings;
  change(part: Partial<Settings>): void;
  /** Which of the settings. */
  shown: "all" | "class";
  children: ComponentChildren;
}

export function Toolbar({ host, settings, change, shown, children }: Props) {
  const state = host.state;
  const why = host.link === "offline" ? null : frozen(host);
  const allowed = (part: Partial<Settings>) => host.can("explain", { ...settings, ...part });
  if (IN_AUDIT && shown === "class") return null;
  return (
    <div class="ics-bar ics-settings">
      {!IN_AUDIT && (
        <ClassSelect
          classes={state.classes}
          likely={state.likely}
          value={settings.target}
          revision={state.key}
          allowed={(target) => allowed({ target })}
          onChange={(target) => change({ target })}
          why={why}
        />
      )}
      {!IN_AUDIT && shown === "all" && (
        <Group label="Where the ICS is read">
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
            options={state.baselines.map((option) => ({ ...option, disabled: !allowed({ baseline: option.value }) }))}
            onChange={(baseline) => change({ baseline })}
            why={why}
          />
        </Group>
      )}
      {children}
    </div>
  );
}
