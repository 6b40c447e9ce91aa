import { useState } from "preact/hooks";
import { signed } from "../shared/format";
import type { Opener } from "./host";
import { Pictures } from "./Pictures";
import type { AuditState } from "./protocol";

export function Findings({ state, open }: { state: AuditState; open: Opener }) {
  const [all, setAll] = useState(false);
  const { findings, findingCount, shortList } = state;
  const shown = all ? findings : findings.slice(0, shortList);
  if (!findingCount) {
    return (
      <p>
        No concept has a clear effect of 0.05 or more on any class. A model often has several cues, any of which is
        enough, so this does not show that it uses none of them. “Not tested” says what was left out.
      </p>
    );
  }
  return (
    <>
      <p class="ics-quiet">
        A concept is something that examples can have, such as a mark, a word or their colour. Its effect is how far the
        model's probability for a class, from 0 to 1, falls without it. Ranges are 95% intervals. Possible shortcuts
        come first, and then the largest effects.
      </p>
      <ol class="ics-findings">
        {shown.map(({ sheet, concept, title, reading, shortcut, effect, columns, pictures }) => (
          <li key={`${sheet} ${concept}`} class={shortcut ? "ics-shortcut" : ""}>
            <div>
              <div class="ics-bar">
                <button type="button" class="ics-lead" disabled={!open} onClick={() => open?.({ sheet, concept })}>
                  {title}
                </button>
                {shortcut && <b class="ics-badge">⚑ possible shortcut</b>}
                <b class="ics-size">effect {signed(effect, 2)}</b>
              </div>
              <p>{reading}</p>
            </div>
            <Pictures
              pictures={pictures}
              columns={columns}
              open={open && ((example) => open({ sheet, concept, example }))}
            />
          </li>
        ))}
      </ol>
      {shown.length < findingCount && (
        <div class="ics-bar">
          <span class="ics-quiet">
            These are the first {shown.length} of {findingCount.toLocaleString("en")} findings. The overview has all.
          </span>
          {shown.length < findings.length && (
            <button type="button" class="ics-control-only" onClick={() => setAll(true)}>
              Show more
            </button>
          )}
        </div>
      )}
    </>
  );
}
