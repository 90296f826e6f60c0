//! The methods that every optimizer with an `engine` field has.

macro_rules! engine_methods {
    () => {
        /// Leaves a parameter with no gradient as it is, where that would be an error.
        #[must_use]
        pub fn allow_missing_gradients(mut self) -> Self {
            self.engine.allow_missing = true;
            self
        }

        /// Gives the parameters that `select` picks settings of their own, and returns those to be
        /// changed. A tied tensor is shown once, under its first path.
        ///
        /// It is an error if `name` is taken, if nothing is picked, or if something picked is in
        /// another group.
        pub fn add_group(
            &mut self,
            name: &str,
            select: impl Fn(&$crate::module::ParamInfo) -> bool,
        ) -> Result<&mut $crate::optim::ParamGroup, Error> {
            self.engine.add_group(name, &select)
        }

        /// The settings of the group called `name`.
        pub fn group_mut(&mut self, name: &str) -> Option<&mut $crate::optim::ParamGroup> {
            self.engine.groups.iter_mut().find(|group| group.name == name)
        }

        /// Makes this the optimizer of `model`, a copy of the one that it was made for, as from
        /// `to_device`, `cast` or `deep_copy`. Each tensor's state goes to the tensor with the same
        /// path, on that one's device.
        ///
        /// It is an error, and nothing changes, unless the paths and shapes are the same.
        #[track_caller]
        pub fn attach(&mut self, model: &(impl Params + ?Sized)) -> Result<(), Error> {
            self.engine.attach(&model)
        }
    };
}
