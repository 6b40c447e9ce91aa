import { entry } from "../entry";
import { QuizApp } from "./App";

export default entry(QuizApp);
