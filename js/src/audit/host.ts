import type { Host } from "../shared/host";
import type { SharedRequests } from "../shared/protocol";
import type { AuditRequests, AuditState } from "./protocol";

export type AuditHost = Host<AuditState, AuditRequests & SharedRequests>;

/** Where to open a class's concept widget. */
export interface Place {
  sheet: number;
  concept?: string;
  example?: number;
  /** Whether to explain the example at once. */
  why?: boolean;
}

/** Absent while the audit is still running. */
export type Opener = ((place: Place) => void) | undefined;
