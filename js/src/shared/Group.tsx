// Controls that share one stop of the Tab key, so that none is many key presses away.
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

const CONTROLS = ":is(button, select, [type=file], [type=checkbox]):enabled, summary, [role=switch]";
const LEAP = 5; // controls that Page Up and Page Down pass

/** The nearest control in the line above or below. */
function beside(controls: HTMLElement[], from: HTMLElement, down: boolean): HTMLElement | undefined {
  const own = from.getBoundingClientRect();
  const distances = controls.map((control) => {
    const { top, bottom, left } = control.getBoundingClientRect();
    const gap = down ? top - own.bottom : own.top - bottom;
    return gap < -2 || control === from ? Infinity : 100 * Math.max(0, gap) + Math.abs(left - own.left);
  });
  const least = distances.reduce((a, b) => Math.min(a, b), Infinity);
  return least < Infinity ? controls[distances.indexOf(least)] : undefined;
}

function destination(controls: HTMLElement[], from: HTMLElement, key: string): HTMLElement | undefined {
  const place = controls.indexOf(from);
  const sideways = { ArrowLeft: place - 1, ArrowRight: place + 1 }[key];
  if (sideways !== undefined) return controls.at(sideways % controls.length);
  if (from.matches("select")) return undefined; // the other keys choose its options
  if (key === "ArrowUp" || key === "ArrowDown") return beside(controls, from, key === "ArrowDown") ?? from;
  const last = controls.length - 1;
  const far = { Home: 0, End: last, PageUp: Math.max(0, place - LEAP), PageDown: Math.min(last, place + LEAP) }[key];
  return far === undefined ? undefined : controls[far];
}

/** A ref for the element around the controls. With `choosing`, one that can be pressed is also pressed when the focus is moved to it. */
export function useGroup<Holder extends Element>(selector = CONTROLS, choosing = false) {
  const holder = useRef<Holder>(null);
  useLayoutEffect(() => {
    const root = holder.current as Element as HTMLElement;
    const listening = new AbortController();
    const controls = () =>
      [...root.querySelectorAll<HTMLElement>(selector)].filter(
        (control) =>
          !control.closest("[hidden]") && (control.localName === "summary" || !control.closest("details:not([open])")),
      );

    function settle() {
      const all = controls();
      const stop =
        all.find((control) => control === document.activeElement) ??
        (choosing ? all.find((control) => control.ariaPressed === "true") : undefined) ??
        all[0];
      for (const control of all) control.tabIndex = control === stop ? 0 : -1;
    }

    function move(event: KeyboardEvent) {
      const all = controls();
      const from = event.target as HTMLElement;
      const to = all.includes(from) && !event.altKey ? destination(all, from, event.key) : undefined;
      if (!to) return;
      event.preventDefault();
      to.focus();
      if (choosing && to.ariaPressed === "false") to.click();
    }

    root.addEventListener("keydown", move, listening);
    root.addEventListener("focusin", settle, listening);
    root.addEventListener("toggle", settle, { capture: true, signal: listening.signal });
    const observer = new MutationObserver(settle);
    observer.observe(root, { subtree: true, childList: true, attributeFilter: ["disabled", "aria-pressed"] });
    settle();
    return () => {
      listening.abort();
      observer.disconnect();
    };
  }, []);
  return holder;
}

interface Props {
  label: string;
  class?: string;
  choosing?: boolean;
  children: ComponentChildren;
}

export function Group({ label, class: kind = "ics-bar", choosing, children }: Props) {
  const holder = useGroup<HTMLDivElement>(CONTROLS, choosing);
  return (
    <div ref={holder} class={kind} role="toolbar" aria-label={label}>
      {children}
    </div>
  );
}
