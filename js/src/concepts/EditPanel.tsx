import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { Group } from "../shared/Group";
import { useUnique } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { ConceptRequests } from "./protocol";

type Request = ConceptRequests["measure"]["args"];

interface FormProps {
  title: string;
  /** What would be asked for, with a name that the user may overwrite. Null while something is missing. */
  request: Request | null;
  busy: boolean;
  measure(request: Request): Promise<boolean>;
  children: ComponentChildren;
}

function EditForm({ title, request, busy, measure, children }: FormProps) {
  const [name, setName] = useState("");
  return (
    <form
      class="ics-card"
      aria-label={title}
      onSubmit={(event) => {
        event.preventDefault();
        if (request) measure({ ...request, name: name.trim() || request.name }).then((done) => done && setName(""));
      }}
    >
      <b>{title}</b>
      {children}
      <div class="ics-bar">
        <input
          aria-label="Name of the edit"
          placeholder={request ? `Name: ${request.name}` : "Name"}
          value={name}
          onInput={(event) => setName(event.currentTarget.value)}
        />
        <button type="submit" class="ics-primary" disabled={!request || busy}>
          Measure
        </button>
      </div>
    </form>
  );
}

function TextField({
  label,
  value,
  set,
  list,
}: {
  label: string;
  value: string;
  set(to: string): void;
  list?: string;
}) {
  return (
    <label class="ics-field">
      <span>{label}</span>
      <input value={value} list={list} onInput={(event) => set(event.currentTarget.value)} />
    </label>
  );
}

interface Props {
  host: ConceptHost;
  /** The box that was drawn on the large picture. */
  box: number[] | null;
  added(): void;
}

export function EditPanel({ host, box, added }: Props) {
  const { edits, rows } = host.state;
  const [word, setWord] = useState("");
  const [replacement, setReplacement] = useState("");
  const [column, setColumn] = useState(0);
  const [value, setValue] = useState("");
  const [from, setFrom] = useState("");
  const [to, setTo] = useState("");
  const suggestions = useUnique();
  const why = frozen(host);
  if (why || !edits) return <p class="ics-quiet">{why}</p>;
  const taken = (name: string) => rows.some((row) => row.name === name);
  const free = (name: string, n = 1): string => {
    const candidate = n === 1 ? name : `${name} ${n}`;
    return taken(candidate) ? free(name, n + 1) : candidate;
  };
  const common = {
    busy: !!host.status.job,
    async measure(request: Request) {
      const done = await act(host, "measure", request);
      if (done) added();
      return done;
    },
  };
  const chosen = edits.columns[column];
  return (
    <div class="ics-new">
      <p class="ics-quiet">
        {edits.ready.length || chosen
          ? "An edit takes something out of every example, and the model is run again to measure the change."
          : "Edits for these inputs are made in Python: pass ics.Edit(function) to widget.explainer.add_concept."}
      </p>
      <div class="ics-cards">
        {edits.ready.length > 0 && (
          <div class="ics-card">
            <b>Take out</b>
            <Group label="Take out">
              {edits.ready.map(({ value: name, label }) => (
                <button
                  key={name}
                  type="button"
                  disabled={common.busy || taken(name)}
                  onClick={() => common.measure({ name, ready: name })}
                >
                  {label}
                </button>
              ))}
            </Group>
          </div>
        )}
        {edits.box && (
          <EditForm title="Cover a box" request={box && { name: free("the box"), box }} {...common}>
            <p>{box ? "This place will be covered in every example." : "Drag a box on the large picture below."}</p>
          </EditForm>
        )}
        {edits.stretch && (
          <EditForm
            title="Flatten a stretch of time"
            request={
              from.trim() && Number(from) < Number(to)
                ? { name: free(`time ${Number(from)} to ${Number(to)}`), stretch: [Number(from), Number(to)] }
                : null
            }
            {...common}
          >
            <TextField label="From point" value={from} set={setFrom} />
            <TextField label="Up to point" value={to} set={setTo} />
          </EditForm>
        )}
        {edits.words && (
          <EditForm
            title="Replace a word"
            request={word.trim() ? { name: free(`“${word.trim()}”`), word, replacement } : null}
            {...common}
          >
            <TextField label="Word" value={word} set={setWord} />
            <TextField label="Replacement (blank drops it)" value={replacement} set={setReplacement} />
          </EditForm>
        )}
        {chosen && (
          <EditForm
            title="Set a column"
            request={{ name: free(chosen.name), column, value: value.trim() ? value : null }}
            {...common}
          >
            <Select
              label="Column"
              value={`${column}`}
              options={edits.columns.map(({ name }, i) => ({ value: `${i}`, label: name }))}
              onChange={(i) => {
                setColumn(Number(i));
                setValue("");
              }}
            />
            <TextField label="Value (blank draws from other rows)" value={value} set={setValue} list={suggestions} />
            <datalist id={suggestions}>
              {chosen.values.map((known) => (
                <option key={known} value={known} />
              ))}
            </datalist>
          </EditForm>
        )}
      </div>
    </div>
  );
}
