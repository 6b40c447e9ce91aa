import { useRef, useState } from "preact/hooks";
import type { NextSteps } from "./protocol";

/** What would cure a flag in the data, and the lines that repair and check the model. */
export function Next({ steps }: { steps: NextSteps }) {
  const lines = useRef<HTMLPreElement>(null);
  const [outcome, setOutcome] = useState("");

  /** A page that is not served over HTTPS has no clipboard, and a host may refuse it. */
  async function copy() {
    try {
      await navigator.clipboard.writeText(steps.lines);
      setOutcome("Copied.");
    } catch {
      if (lines.current) getSelection()?.selectAllChildren(lines.current);
      setOutcome("The lines are selected, so copy them with the keyboard.");
    }
  }

  return (
    <div class="ics-next">
      <p class="ics-quiet">{steps.remedy}</p>
      <details>
        <summary>Lines to mend it and keep it mended</summary>
        <pre ref={lines}>{steps.lines}</pre>
        <div class="ics-bar">
          <button type="button" onClick={copy}>
            Copy
          </button>
          <span class="ics-quiet" role="status">
            {outcome}
          </span>
        </div>
      </details>
    </div>
  );
}
