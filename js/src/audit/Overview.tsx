import { useState } from "preact/hooks";
import { SignKey } from "../shared/controls";
import { cut, percent, signed, tint } from "../shared/format";
import { className, type Opener } from "./host";
import type { AuditState, OverviewCell } from "./protocol";

const MANY = 15; // classes, above which they can be searched
const STATES = {
  clear: "clear",
  unclear: "not shown to matter",
  wide: "too large to check",
  lacking: "none of the examples has it",
  rough: "known only within bounds",
  glance: "stopped early",
  missing: "no number",
};

function Effect({ cell, label, open }: { cell: OverviewCell; label: string; open?(): void }) {
  const { effect, state, absent, shortcut, concept } = cell;
  const number = effect === null || state === "lacking" ? "–" : signed(effect, 2);
  const absence = absent === null ? "" : `; its absence ${absent > 0 ? "raises" : "lowers"} the class`;
  const title = `${label}, ${concept}: ${number}, ${STATES[state]}${shortcut ? "; possible shortcut" : ""}${absence}`;
  return (
    <button
      type="button"
      class={`ics-is-${state} ${shortcut ? "ics-shortcut" : ""}`}
      style={state === "clear" && effect ? { background: tint(Math.sign(effect) * (0.2 + Math.abs(effect)), 45) } : {}}
      aria-label={title}
      title={title}
      aria-disabled={!open}
      onClick={open}
    >
      {cell.label && <small>{cut(cell.label, 28)} </small>}
      {shortcut && "⚑ "}
      {state === "glance" ? `(${number})` : state === "rough" ? `~${number}` : state === "wide" ? `${number}*` : number}
      {absent !== null && <small class="ics-absent">absence {absent > 0 ? "raises" : "lowers"}</small>}
    </button>
  );
}

export function Overview({ state, open }: { state: AuditState; open: Opener }) {
  const [search, setSearch] = useState("");
  const { sheets, columns, models } = state;
  const cells = sheets.flatMap((sheet) => sheet.cells);
  const some = (wanted: OverviewCell["state"]) => cells.some((cell) => cell?.state === wanted);
  const rows = [...sheets.entries()]
    .filter(([, { target }]) => state.classes[target].toLowerCase().includes(search.trim().toLowerCase()))
    .sort(([, a], [, b]) => a.target - b.target);
  return (
    <>
      <p class="ics-quiet">
        Each cell is a concept's effect on a class, in that class's own examples. Choose a cell to see the concept and
        the examples.{state.ownConcepts && " Each class has numbered concepts of its own."}
      </p>
      <div class="ics-key">
        <SignKey up="having it raises the class" down="lowers it" />
        <span>uncoloured: could be chance{state.ownConcepts && ", or no more than covering as much elsewhere"}</span>
        {some("wide") && <span>* it takes up nearly the whole example, so it cannot be checked</span>}
        {some("lacking") && <span>– nothing to take out</span>}
        {some("glance") && <span>( ) stopped early</span>}
        {some("rough") && <span>~ known only within bounds</span>}
        {cells.some((cell) => cell?.shortcut) && <span>⚑ possible shortcut</span>}
        {cells.some((cell) => cell && cell.absent !== null) && (
          <span>
            <small class="ics-absent">absence</small> the examples lack it, and the model responds to that lack
          </span>
        )}
      </div>
      {sheets.length > MANY * models.length && (
        <input
          type="search"
          class="ics-control-only"
          aria-label="Find a class"
          placeholder="Find a class"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
      )}
      <div class="ics-scroll">
        <table class="ics-matrix ics-overview">
          <thead>
            <tr>
              <th scope="col">Class</th>
              {models.length > 1 && <th scope="col">Model</th>}
              <th scope="col">Accuracy</th>
              {columns.map((column) => (
                <th key={column} scope="col" title={column}>
                  <span>{cut(column, 40)}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(([sheet, { model, target, examples, accuracy, cells }]) => (
              <tr key={sheet} class={model ? "" : "ics-first"}>
                {model === 0 && (
                  <th scope="row" rowSpan={models.length} title={state.classes[target]}>
                    {className(state, target)}
                  </th>
                )}
                {models.length > 1 && <td>{cut(models[model], 16)}</td>}
                <td>
                  {percent(accuracy)} <small class="ics-quiet">of {examples.toLocaleString("en")}</small>
                </td>
                {cells.map((cell, column) => (
                  <td key={column}>
                    {cell && (
                      <Effect
                        cell={cell}
                        label={`${className(state, target)}${models.length > 1 ? ` in ${models[model]}` : ""}`}
                        open={open && (() => open({ sheet, concept: cell.concept }))}
                      />
                    )}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {!rows.length && <p class="ics-quiet">No class matches.</p>}
    </>
  );
}
