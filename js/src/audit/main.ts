import { entry } from "../entry";
import { AuditApp } from "./App";

export default entry(AuditApp);
