// A concept from a few words: see the pictures that a model chooses, untick the wrong ones, and add it.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Select, Thumb } from "../shared/controls";
import { plural, toggled } from "../shared/format";
import { useGroup } from "../shared/Group";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { PhraseMatch } from "./protocol";

interface Searched {
  text: string;
  pool: string;
  matches: PhraseMatch[];
}

function Ticks({ children }: { children: ComponentChildren }) {
  const list = useGroup<HTMLUListElement>();
  return (
    <ul ref={list} class="ics-strip" aria-label="Chosen pictures">
      {children}
    </ul>
  );
}

export function PhrasePanel({ host, added }: { host: ConceptHost; added(): void }) {
  const { phrases } = host.state;
  const [typed, setTyped] = useState("");
  const [wanted, setPool] = useState("");
  const [searched, setSearched] = useState<Searched | null>(null);
  const [unticked, setUnticked] = useState<number[]>([]);
  const why = frozen(host) ?? phrases?.missing;
  if (why || !phrases) return <p class="ics-quiet">{why}</p>;
  const pool = (phrases.pools.find(({ value }) => value === wanted) ?? phrases.pools[0]).value;
  const text = typed.trim();
  const busy = !!host.status.job;

  function search(event: Event) {
    event.preventDefault();
    setSearched(null);
    setUnticked([]);
    // A refusal arrives as the widget's error.
    host.ask("search", { text, pool }).then(
      (matches) => setSearched({ text, pool, matches }),
      () => {},
    );
  }

  function add({ text, pool, matches }: Searched) {
    const without = unticked.map((place) => matches[place].name);
    act(host, "addphrase", { name: text, text, pool, without }).then((done) => done && added());
  }

  const count = (searched?.matches.length ?? 0) - unticked.length;
  return (
    <div class="ics-new">
      <form class="ics-bar" onSubmit={search}>
        <input
          aria-label="Phrase"
          placeholder="A phrase, such as snow"
          value={typed}
          onInput={(event) => setTyped(event.currentTarget.value)}
        />
        <Select label="Look in" value={pool} options={phrases.pools} onChange={setPool} />
        <button type="submit" disabled={!text || busy}>
          Find pictures
        </button>
        <span class="ics-quiet">This fetches {phrases.encoder} the first time, which can be a gigabyte.</span>
      </form>
      {searched && (
        <>
          <p>A model chose these pictures for “{searched.text}”, the surest first. Untick any that do not show it.</p>
          <Ticks>
            {searched.matches.map(({ name, preview }, place) => (
              <li key={name} class={unticked.includes(place) ? "ics-unticked" : ""}>
                <label title={name}>
                  <Thumb preview={preview} alt="" />
                  <input
                    type="checkbox"
                    aria-label={`Use picture ${name}`}
                    checked={!unticked.includes(place)}
                    onChange={() => setUnticked(toggled(unticked, place))}
                  />
                </label>
              </li>
            ))}
          </Ticks>
          <div class="ics-bar">
            <button type="button" class="ics-primary" disabled={count < 2 || busy} onClick={() => add(searched)}>
              Add concept
            </button>
            <span class="ics-quiet">
              {plural(count, "picture")}
              {count < 10 && "; with fewer than 10, little can be found"}.
            </span>
          </div>
        </>
      )}
    </div>
  );
}
