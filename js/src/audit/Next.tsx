import { useRef, useState } from "preact/hooks";

/** The lines that repair and check the model. */
export function Next({ lines }: { lines: string }) {
  const block = useRef<HTMLPreElement>(null);
  const [outcome, setOutcome] = useState("");

  /** A page that is not served over HTTPS has no clipboard, and a host may refuse it. */
  async function copy() {
    try {
      await navigator.clipboard.writeText(lines);
      setOutcome("Copied.");
    } catch {
      if (block.current) getSelection()?.selectAllChildren(block.current);
      setOutcome("The lines are selected, so copy them with the keyboard.");
    }
  }

  return (
    <details class="ics-next">
      <summary>Python code to mend it, and to keep it mended</summary>
      <pre ref={block}>{lines}</pre>
      <div class="ics-bar">
        <button type="button" onClick={copy}>
          Copy
        </button>
        <span class="ics-quiet" role="status">
          {outcome}
        </span>
      </div>
    </details>
  );
}
