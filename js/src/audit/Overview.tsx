import type { ComponentChild } from "preact";
import { useState } from "preact/hooks";
import { RegionThumb } from "../concepts/Region";
import { SignKey } from "../shared/controls";
import { cut, percent, signed, tint } from "../shared/format";
import { Group } from "../shared/Group";
import type { Opener } from "./host";
import type { AuditState, OverviewCell, Sheet } from "./protocol";

const PRINTED = 12; // columns that a sheet of paper holds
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
  const title = `${label}, ${concept}${cell.label ? ` (${cell.label})` : ""}: ${number}, ${STATES[state]}${shortcut ? "; possible shortcut" : ""}${absence}`;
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
      {cell.picture && <RegionThumb item={cell.picture} region={cell.picture.region} columns={[]} close />}
      {cell.label && !cell.picture && <small>{cut(cell.label, 32)} </small>}
      {shortcut && "⚑ "}
      {state === "glance" ? `(${number})` : state === "rough" ? `~${number}` : state === "wide" ? `${number}*` : number}
      {absent !== null && <small class="ics-absent">absence {absent > 0 ? "raises" : "lowers"}</small>}
    </button>
  );
}

/** A class's own concepts. Those that are not shown to matter are only counted. */
function Found({ cells, label, open }: { cells: OverviewCell[]; label: string; open?(concept: string): void }) {
  const clear = cells.filter(({ state, shortcut }) => state === "clear" || shortcut);
  const rest = cells.filter((cell) => !clear.includes(cell));
  return (
    <div class="ics-own-concepts">
      {clear.map((cell) => (
        <Effect key={cell.concept} cell={cell} label={label} open={open && (() => open(cell.concept))} />
      ))}
      {rest.length > 0 && (
        <button type="button" class="ics-quiet" aria-disabled={!open} onClick={() => open?.(rest[0].concept)}>
          {rest.length} {clear.length ? "more" : "not shown to matter"}
        </button>
      )}
    </div>
  );
}

interface TableProps {
  state: AuditState;
  rows: [number, Sheet][];
  /** Positions among the state's. */
  columns: number[];
  withFound: boolean;
  open: Opener;
}

function Table({ state: { models, classes, classWords, columns: names }, rows, columns, withFound, open }: TableProps) {
  const flagged = columns.filter((column) => rows.some(([, { cells }]) => cells[column]?.shortcut)).length;
  /** The found concepts come right after the flags, or they would be off the edge. */
  const inOrder = (shared: ComponentChild[], found: ComponentChild) => [
    ...shared.slice(0, flagged),
    withFound && found,
    ...shared.slice(flagged),
  ];
  return (
    <table class="ics-matrix ics-overview">
      <thead>
        <tr>
          <th scope="col">Class</th>
          {models.length > 1 && <th scope="col">Model</th>}
          <th scope="col">Accuracy</th>
          {inOrder(
            columns.map((column) => (
              <th key={column} scope="col" title={names[column]}>
                <span>{cut(names[column], 40)}</span>
              </th>
            )),
            <th key="found" scope="col">
              Concepts found in this class
            </th>,
          )}
        </tr>
      </thead>
      <tbody>
        {rows.map(([sheet, { model, target, examples, accuracy, cells, found }]) => {
          const label = `${classWords[target]}${models.length > 1 ? ` in ${models[model]}` : ""}`;
          const opening = open && ((concept: string) => open({ sheet, concept }));
          return (
            <tr key={sheet} class={model ? "" : "ics-first"}>
              {model === 0 && (
                <th scope="row" rowSpan={models.length} title={classes[target]}>
                  {classWords[target]}
                </th>
              )}
              {models.length > 1 && <td>{cut(models[model], 16)}</td>}
              <td>
                {percent(accuracy)} <small class="ics-quiet">of {examples.toLocaleString("en")}</small>
              </td>
              {inOrder(
                columns.map((column) => {
                  const cell = cells[column];
                  return (
                    <td key={column}>
                      {cell && <Effect cell={cell} label={label} open={opening && (() => opening(cell.concept))} />}
                    </td>
                  );
                }),
                <td key="found">
                  <Found cells={found} label={label} open={opening} />
                </td>,
              )}
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

export function Overview({ state, open }: { state: AuditState; open: Opener }) {
  const [search, setSearch] = useState("");
  const { sheets, models } = state;
  const columns = [...state.columns.keys()];
  // Paper cannot scroll, so a wide table is printed in parts.
  const parts = columns.filter((first) => first % PRINTED === 0).map((first) => columns.slice(first, first + PRINTED));
  const cells = sheets.flatMap((sheet) => sheet.cells);
  const hasFound = sheets.some(({ found }) => found.length);
  const some = (wanted: OverviewCell["state"]) => cells.some((cell) => cell?.state === wanted);
  const rows = [...sheets.entries()]
    .filter(([, { target }]) => state.classes[target].toLowerCase().includes(search.trim().toLowerCase()))
    .sort(([, a], [, b]) => a.target - b.target);
  return (
    <>
      <p class="ics-quiet">
        Each cell is how much something adds to a class's probability, in that class's own examples. Choose one to see
        the examples.
      </p>
      <div class="ics-key">
        <SignKey up="having it raises the class" down="lowers it" />
        <span>uncoloured: could be chance</span>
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
      <Group label="Effects" class={`ics-scroll ${parts.length > 1 ? "ics-control-only" : ""}`}>
        <Table state={state} rows={rows} columns={columns} withFound={hasFound} open={open} />
      </Group>
      {parts.length > 1 && (
        <div class="ics-print-only">
          {parts.map((part, i) => (
            <Table key={i} state={state} rows={rows} columns={part} withFound={hasFound && i === 0} open={undefined} />
          ))}
        </div>
      )}
      {!rows.length && <p class="ics-quiet">No class matches.</p>}
    </>
  );
}
