// Makes a group of controls one stop of the Tab key, within which the arrow keys move.
import { useLayoutEffect, useRef } from "preact/hooks";

const ITEMS = "button:enabled, input[type=checkbox]:enabled, [role=switch]";

/** The props for the element around the controls. Up and down move by `across` of them. */
export function useRoving<Group extends Element>(across = 1) {
  const ref = useRef<Group>(null);
  const items = () => [...(ref.current?.querySelectorAll<HTMLElement>(ITEMS) ?? [])];
  const last = useRef<EventTarget | null>(null);

  function settle() {
    const all = items();
    const stop = all.find((item) => item === last.current) ?? all[0];
    for (const item of all) item.tabIndex = item === stop ? 0 : -1;
  }
  useLayoutEffect(settle);

  function onKeyDown(event: KeyboardEvent) {
    const all = items();
    const at = all.indexOf(event.target as HTMLElement);
    const to = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      ArrowUp: at - across,
      ArrowDown: at + across,
      Home: 0,
      End: -1,
    }[event.key];
    if (at < 0 || to === undefined) return;
    event.preventDefault();
    all.at(to % all.length)?.focus();
  }

  function onFocusIn(event: FocusEvent) {
    if (items().includes(event.target as HTMLElement)) last.current = event.target;
    settle();
  }

  return { ref, onKeyDown, onFocusIn };
}
