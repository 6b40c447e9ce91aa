import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { keepFocus } from "./focus";
import { useInSight } from "./hooks";
import { act, frozen, type Host } from "./host";

const SHOWN_NOTES = 2;
const LINK = {
  live: null,
  silent: "The kernel is not answering: it is busy with a cell, or has gone. What is shown stays.",
  gone: "The kernel has gone. What is shown stays; run the cell again to compute more.",
  offline: "An exported page: all that was computed can be browsed. Controls that need a kernel are disabled.",
};

/** Hosts name their themes in many ways, but in all of them a dark page has light text. */
function isDark(element: Element | null | undefined): boolean {
  const [first = 0, second = 0, third = 0] =
    (element &&
      getComputedStyle(element)
        .color.match(/[\d.]+/g)
        ?.map(Number)) ||
    [];
  return first <= 1 && second <= 1 ? first > 0.5 : first + second + third > 384;
}

/** The second click of a double click would add twice, or press whatever the first has moved under the pointer. */
function droppingSecondClicks(): (event: MouseEvent) => void {
  let beganOnOnce = false;
  return (event) => {
    const onOnce = !!(event.target as Element).closest("[type=submit], [data-once]");
    if (event.detail < 2) beganOnOnce = onOnce;
    else if (beganOnOnce || onOnce) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
}

export function Shell({ host, app }: { host: Pick<Host, "subscribe" | "state">; app(): ComponentChildren }) {
  const root = useRef<HTMLDivElement>(null);
  const [, redraw] = useState(0);
  const [dark, setDark] = useState(false);
  const [once] = useState(droppingSecondClicks);
  useLayoutEffect(() => host.subscribe(() => redraw((count) => count + 1)), [host]);
  useLayoutEffect(() => keepFocus(root.current as HTMLElement), []);
  useLayoutEffect(() => {
    const look = () => setDark(isDark(root.current?.parentElement));
    const timers = [setTimeout(look, 30), setInterval(look, 500)]; // the view is attached after it is made
    look();
    return () => timers.forEach(clearInterval);
  }, []);
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: keys are only kept from the notebook, whose cells they would move
    <div
      ref={root}
      class={`icswidget icswidget-${Reflect.get(host.state, "kind")} mathjax_ignore ${dark ? "dark" : ""}`}
      data-lm-suppress-shortcuts="true"
      onClickCapture={once}
      onKeyDown={(event) => event.stopPropagation()}
    >
      {app()}
    </div>
  );
}

/** Says why the results below do not match the model, the data or the controls, beside a way to make them. */
export function Outdated({ why, children }: { why: string; children: ComponentChildren }) {
  return (
    <div class="ics-notice ics-outdated" role="status">
      <span>{why}</span>
      {children}
    </div>
  );
}

export function Activity({ host }: { host: Host }) {
  const { job, error, notices, outdated } = host.status;
  const running = host.link !== "gone" && job;
  const message = useInSight<HTMLDivElement>(error ?? notices.join(" "));
  return (
    <>
      <div class="ics-activity" role="status">
        {LINK[host.link] && <span class="ics-link">{LINK[host.link]}</span>}
        {running && (
          <>
            <progress aria-label={job.label} max={1} value={job.fraction ?? undefined} />
            <span class="ics-job">
              {job.label}
              {job.left && `, about ${job.left} left`}
              {job.waiting > 0 && ` (${job.waiting} more waiting)`}
            </span>
            <button type="button" onClick={() => act(host, "cancel", {})}>
              Cancel
            </button>
          </>
        )}
      </div>
      {outdated && (
        <Outdated why={`Out of date. ${outdated}`}>
          {!frozen(host) && (
            <button type="button" disabled={!!job} onClick={() => act(host, "refresh", {})}>
              Refresh
            </button>
          )}
        </Outdated>
      )}
      {(error || notices.length > 0) && (
        <div ref={message} class={error ? "ics-error" : "ics-notice"} role="alert">
          <span>{error ?? notices.join(" ")}</span>
          <button type="button" onClick={() => act(host, "dismiss", {})}>
            Dismiss
          </button>
        </div>
      )}
    </>
  );
}

/** A few terms, each with what it means here. */
export function HowToRead({ entries, open }: { entries: [string, string][]; open?: boolean }) {
  return (
    <details class="ics-how" open={open}>
      <summary>How to read this</summary>
      {entries.map(([term, text]) => (
        <p key={term}>
          <b>{term}</b> {text}
        </p>
      ))}
    </details>
  );
}

export function Notes({ notes }: { notes: string[] }) {
  const list = (part: string[]) => (
    <ul class="ics-notes">
      {part.map((note) => (
        <li key={note}>{note}</li>
      ))}
    </ul>
  );
  if (!notes.length) return null;
  if (notes.length <= SHOWN_NOTES + 1) return list(notes);
  return (
    <div>
      {list(notes.slice(0, SHOWN_NOTES))}
      <details>
        <summary>{notes.length - SHOWN_NOTES} more notes</summary>
        {list(notes.slice(SHOWN_NOTES))}
      </details>
    </div>
  );
}
