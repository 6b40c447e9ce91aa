import type { Preview, Shown } from "./protocol";

export type Maybe = number | null;

export function fixed(value: Maybe, digits = 2): string {
  if (value === null) return "missing";
  const size = Math.abs(value) >= 1e4 ? Math.abs(value).toExponential(1) : Math.abs(value).toFixed(digits);
  return value < 0 && Number(size) !== 0 ? `−${size}` : size;
}

export function signed(value: Maybe, digits = 3): string {
  const text = fixed(value, digits);
  return value !== null && value > 0 && Number(text) !== 0 ? `+${text}` : text;
}

/** Enough decimals for three digits of the largest among some numbers. */
export function digitsFor(values: number[]): number {
  const largest = Math.max(0, ...values.map(Math.abs));
  return largest ? Math.min(8, Math.max(2, 2 - Math.floor(Math.log10(largest)))) : 2;
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function plural(count: number, noun: string, many = `${noun}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : many}`;
}

/** A class that has only a number would be taken for one more figure. */
export function classWords(name: string): string {
  return /^\d+$/.test(name) ? `class ${name}` : name;
}

export function cut(text: string, most: number): string {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

/** Positions that the kernel packed as uint32 in base64. */
export function unpack(text: string): number[] {
  return Array.from(new Uint32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer));
}

export function toggled<T>(list: T[], value: T): T[] {
  return list.includes(value) ? list.filter((other) => other !== value) : [...list, value];
}

/** The background of something whose importance is `value`, from -1 to 1. */
export function tint(value: number, strength = 60): string {
  return `color-mix(in srgb, var(${value > 0 ? "--up" : "--down"}) ${Math.round(Math.abs(value) * strength)}%, transparent)`;
}

export function inputsOf(preview: Preview): Shown[] {
  return [preview, ...(preview.others ?? [])];
}
