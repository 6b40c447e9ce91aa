import { classWords } from "../shared/format";
import type { Host } from "../shared/host";
import type { SharedRequests } from "../shared/protocol";
import type { AuditRequests, AuditState } from "./protocol";

export type AuditHost = Host<AuditState, AuditRequests & SharedRequests>;

/** Where to open a class's concept widget. */
export interface Place {
  sheet: number;
  concept?: string;
  example?: number;
}

/** Absent while the audit is still running. */
export type Opener = ((place: Place) => void) | undefined;

/** A class by the first of its names, as in the sentences. */
export function className({ classes }: AuditState, target: number): string {
  return classWords(classes[target].split(", ")[0]);
}
