import type { ComponentChildren } from "preact";
import { useRoving } from "./roving";

interface Props {
  label: string;
  class?: string;
  /** How many controls the up and down keys move by. */
  across?: number;
  children: ComponentChildren;
}

/** Controls that share one stop of the Tab key. */
export function Group({ label, class: kind = "ics-bar", across, children }: Props) {
  return (
    <div {...useRoving<HTMLDivElement>(across)} class={kind} role="toolbar" aria-label={label}>
      {children}
    </div>
  );
}
